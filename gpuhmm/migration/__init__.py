"""All that knows of earlier releases. It brings their results and checkpoints into today's form.

Release a28cd27 wrote format 1, and release 7432e97 format 2. Their files are in `tests/released/`.
"""

from gpuhmm.cli import run

run()

from gpuhmm.cli import main

main()

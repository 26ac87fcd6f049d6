from iobench.cli.main import main

main()

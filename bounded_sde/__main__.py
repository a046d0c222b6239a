from bounded_sde.cli.main import main

main()

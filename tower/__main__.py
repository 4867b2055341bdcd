from tower.cli.main import main

main()

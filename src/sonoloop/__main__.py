from sonoloop.cli.main import main

main()

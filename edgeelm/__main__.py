from edgeelm.cli import main

main()

from bquantal.cli import main

main()

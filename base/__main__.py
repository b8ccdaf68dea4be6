from stillyou.tools.cli import main

main()

from viewaudit.cli import main

main()

from pytest_aqe.cli import main

main()

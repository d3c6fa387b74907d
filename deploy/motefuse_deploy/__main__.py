from motefuse_deploy.cli import main

main()

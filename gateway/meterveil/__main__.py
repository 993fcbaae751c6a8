import sys

from meterveil.cli.main import main

sys.exit(main())

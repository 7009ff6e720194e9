import sys

from maskmill_cli.main import main

sys.exit(main())

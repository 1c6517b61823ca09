import sys

from regionsvm.cli import main

sys.exit(main())

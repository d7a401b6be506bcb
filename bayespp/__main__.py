import sys

from bayespp.cli import main

sys.exit(main())

"""Installation and binary packages: `make install`, `make uninstall` and `make package`."""

"""Quantal (go/no-go) experiments: which level to try next, and where L_p lies.

The public names are listed in `__init__.pyi`, and each is imported on first use.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

"""The mechanisms: private rows, their budget, and the operations that make noisy values of them.

Other packages give functions of one row, and get noisy values. They use the names that __init__.pyi lists.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

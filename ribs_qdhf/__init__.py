"""Quality diversity search with measures learned from similarity judgments, as a pyribs plugin."""

import lazy_loader

# The names are listed in __init__.pyi, and imported on first use: pyribs alone takes a second to load.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_NEED_EXTRAS = {"TorchTripletMeasure", "ModelJudge", "WebJudge", "Gallery", "BlindStudy", "Grid", "Pair"}
__all__ = [name for name in __all__ if name not in _NEED_EXTRAS]  # So that `import *` works without them.

"""Less waiting in the processes that viewaudit starts itself. Importing the package changes none of this."""

import atexit
import gc


def collect_rarely() -> None:
    """The libraries make a million lasting objects, which the collector would search again and again, and at exit."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def forget_notebook() -> None:
    """In a kernel: leaves only the imported modules."""
    import numpy as np
    from IPython import get_ipython

    get_ipython().reset()
    np.set_printoptions(precision=8, suppress=False)  # the one setting that a bundled notebook changes
    gc.collect()
    gc.freeze()  # or the next collection would search the modules again

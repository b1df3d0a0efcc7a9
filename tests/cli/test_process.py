import subprocess
import sys

CODE = """
import sys
from cytorule.cli import process
process.prepare()
import numpy, scipy.special
assert "numpy.f2py.crackfortran" not in sys.modules
numpy.testing.assert_equal(scipy.special.expit(0), 0.5)
"""


def test_the_parts_of_numpy_that_are_put_off_still_load_when_used():
    subprocess.run([sys.executable, "-c", CODE], check=True)

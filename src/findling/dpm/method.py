"""What `workflow` needs of this method. Training is imported late: detection must start fast."""

from findling.dpm.detector import PartDetector
from findling.runtime.lazy import lazy_function

uses_cluster, uses_pytorch = True, False
parse_settings = lazy_function("findling.dpm.settings:DpmSettings.parse")
train = lazy_function("findling.dpm.training.trainer:train")
restore = PartDetector.restore

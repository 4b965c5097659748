"""What `workflow` needs of this method. Training is imported late: detection must start fast."""

from findling.ism.detector import ShapeDetector
from findling.runtime.lazy import lazy_function

uses_cluster, uses_pytorch = False, False
parse_settings = lazy_function("findling.ism.settings:IsmSettings.parse")
train = lazy_function("findling.ism.training.trainer:train")
restore = ShapeDetector.restore

"""The public names of feint. This file is read at run time, too."""

from .analysis.build import BuiltModel as BuiltModel
from .analysis.build import build as build
from .analysis.check import check as check
from .analysis.impact import impact as impact
from .analysis.inspect import DisabledCount as DisabledCount
from .analysis.inspect import Inspection as Inspection
from .analysis.inspect import NetworkShape as NetworkShape
from .analysis.inspect import inspect as inspect
from .analysis.options import Options as Options
from .analysis.radius import radius as radius
from .analysis.replay import replay as replay
from .analysis.results import Effect as Effect
from .analysis.results import FeatureImpact as FeatureImpact
from .analysis.results import Result as Result
from .analysis.results import Run as Run
from .analysis.results import SampledDrop as SampledDrop
from .analysis.results import Starts as Starts
from .analysis.results import Step as Step
from .analysis.results import Values as Values
from .analysis.verify import verify as verify
from .defence.harden import harden as harden
from .defence.results import HardenResult as HardenResult
from .defence.results import Verified as Verified
from .explore.cache import Cache as Cache
from .languages.model import Model as Model
from .languages.model import Outline as Outline
from .model.query import Query as Query
from .policies.policy import Policy as Policy
from .support.errors import FeintError as FeintError
from .support.errors import FileError as FileError
from .support.errors import LimitError as LimitError
from .support.errors import MissingExtraError as MissingExtraError
from .support.errors import ModelError as ModelError
from .support.errors import PolicyError as PolicyError
from .support.errors import Reason as Reason
from .support.errors import UndecidedError as UndecidedError
from .support.errors import UsageError as UsageError
from .support.progress import Progress as Progress
from .threats.attack import Attack as Attack
from .threats.attack import Episode as Episode
from .threats.attack import Rule as Rule
from .threats.threat import FGSM as FGSM
from .threats.threat import Threat as Threat
from .threats.threat import Timed as Timed

__version__: str

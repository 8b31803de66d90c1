"""Picking the right candidate: scorers, voters, stopping rules and the engine that runs them."""

from .choose import choose, choose_sync
from .decision import Decision, SelectionError
from .engine import BestOfN, SelfConsistency
from .scorers.base import LogprobScorer, Scorer
from .scorers.judge import JudgeScorer
from .scorers.reward import RewardModelScorer
from .stopping import Confident, Decided, GoodEnough, Progress, StopRule
from .voters import ConsensusVoter, MajorityVoter, TopScoreVoter, Voter, WeightedVoter

__all__ = [
    "BestOfN",
    "Confident",
    "ConsensusVoter",
    "Decided",
    "Decision",
    "GoodEnough",
    "JudgeScorer",
    "LogprobScorer",
    "MajorityVoter",
    "Progress",
    "RewardModelScorer",
    "Scorer",
    "SelectionError",
    "SelfConsistency",
    "StopRule",
    "TopScoreVoter",
    "Voter",
    "WeightedVoter",
    "choose",
    "choose_sync",
]

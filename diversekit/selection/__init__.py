"""Picking the right candidate: scorers, voters, stopping rules and the engine that runs them."""

from .best_of_n import BestOfN, SelfConsistency
from .choose import choose, choose_sync
from .confident import Confident
from .decision import Decision
from .judge import JudgeScorer
from .reward import RewardModelScorer
from .scorer import LogprobScorer, Scorer
from .stopping import Decided, GoodEnough, Progress, StopRule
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
    "SelfConsistency",
    "StopRule",
    "TopScoreVoter",
    "Voter",
    "WeightedVoter",
    "choose",
    "choose_sync",
]

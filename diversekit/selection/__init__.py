"""Picking the right candidate: scorers, voters, stopping rules and the engine that runs them."""

from .cascade import Cascade
from .decision import Decision, DeclinedError, SelectionError
from .engine import BestOfN, Selector, SelfConsistency, choose, choose_sync
from .fuse import Fuse
from .judge_voter import JudgeVoter
from .saved import load_selector, save_selector
from .scorers.base import LogprobScorer, Scorer
from .scorers.judge import JudgeScorer
from .scorers.reward import RewardModelScorer
from .stopping import Confident, Decided, GoodEnough, Progress, StopRule
from .voters import Ballot, ConsensusVoter, MajorityVoter, TopScoreVoter, Voter, WeightedVoter

__all__ = [
    "Ballot",
    "BestOfN",
    "Cascade",
    "Confident",
    "ConsensusVoter",
    "Decided",
    "Decision",
    "DeclinedError",
    "Fuse",
    "GoodEnough",
    "JudgeScorer",
    "JudgeVoter",
    "LogprobScorer",
    "MajorityVoter",
    "Progress",
    "RewardModelScorer",
    "Scorer",
    "SelectionError",
    "Selector",
    "SelfConsistency",
    "StopRule",
    "TopScoreVoter",
    "Voter",
    "WeightedVoter",
    "choose",
    "choose_sync",
    "load_selector",
    "save_selector",
]

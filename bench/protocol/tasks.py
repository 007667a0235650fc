"""The questions that models are asked."""

from dataclasses import dataclass

from bench.errors import unknown_name


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    title: str
    """Its name as a paper prints it."""
    question: str
    fitted_for: str
    """The task that a model is fitted and selected for. Tasks that have the same one share a fit."""
    metrics: tuple[str, ...]
    """Those that every result has. Others are computed when they are asked for."""
    shown: tuple[str, ...]
    """Those that a table shows by default. The first is the primary one, which orders the table."""
    targets: str
    """What its targets are called, in the plural."""
    method: str
    """A sentence for a paper's methods."""
    asks_for_new_pois: bool = False
    """Whether each user is asked once about all their new places, and not once about each next check-in."""
    scores_pairs: bool = False
    """Whether models score given pairs, and do not rank."""

    @property
    def primary(self) -> str:
        return self.shown[0]


NEXT = Task(
    name="next",
    title="Next-POI recommendation",
    question="Where does this user check in next?",
    fitted_for="next",
    metrics=("mrr", "acc@1", "acc@5", "acc@10", "acc@20", "ndcg@10"),
    shown=("mrr", "acc@1", "acc@5", "acc@10", "acc@20", "ndcg@10"),
    targets="queries",
    method="Each query asks for a user's next check-in.",
)
TOPK = Task(
    name="topk",
    title="Top-K recommendation of new POIs",
    question="Which new places will this user visit in the test period?",
    fitted_for="topk",
    metrics=tuple(f"{name}@{k}" for k in (5, 10, 20, 50, 100) for name in ("precision", "recall", "f1", "hr", "ndcg")),
    shown=("recall@20", "recall@100", "precision@10", "hr@10", "ndcg@20"),
    targets="new places",
    method="The targets are each user's new places, and places that the user has visited are not ranked.",
    asks_for_new_pois=True,
)
CTR = Task(
    name="ctr",
    title="Visit prediction",
    question="Will this user visit this place?",
    fitted_for="topk",
    metrics=("auc", "user_auc", "f1", "f1_at_zero", "auc_nearby", "auc_same_category"),
    shown=("auc", "user_auc", "f1", "auc_nearby", "auc_same_category"),
    targets="pairs",
    method="Models score each new place that a user visits against frozen negatives, which all models share.",
    asks_for_new_pois=True,
    scores_pairs=True,
)
TASKS = {task.name: task for task in (NEXT, TOPK, CTR)}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise unknown_name("task", name, TASKS)
    return TASKS[name]

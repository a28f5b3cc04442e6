"""Do rendered frames tell bad scenes better than descriptions? Usage: python experiments/images_frames.py RUN"""

import sys
import time

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

import hitl
from hitl.annotation.flagging import NEIGHBOURS
from hitl.annotation.images import novelty
from hitl.annotation.images.encoder import DEFAULT_MODEL, load_encoder
from hitl.annotation.images.vocabulary import Vocabulary
from hitl.world_model.descriptions import embed_descriptions


def spread_evenly(vectors: np.ndarray) -> np.ndarray:
    """Centred, with a total variance of 1, so that one penalty suits every kind of embedding."""
    return (vectors - vectors.mean(axis=0)) / np.sqrt(vectors.var(axis=0).sum())


def main(path: str) -> None:
    run, start = hitl.load(path), time.process_time()
    samples, verdicts = run.samples(), {label.sample_id: label.verdict for label in run.labels.labels()}
    assert samples is not None
    frames = hitl.embed_images(hitl.run_scenes(run))
    print(f"{len(frames)} frames in {time.process_time() - start:.0f} CPU-s")
    words, bad = embed_descriptions(samples.facts, run.encoder), [verdicts[name] == "bad" for name in samples.ids]
    seen, read = spread_evenly(np.c_[frames.meaning, frames.look]), spread_evenly(words)
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
    for name, features in {"descriptions": read, "frames": seen, "both": np.c_[read, seen]}.items():
        scores = cross_val_score(LogisticRegression(C=10), features, bad, cv=folds, scoring="roc_auc")
        print(f"probe on {name}: AUROC {scores.mean():.2f} ({sum(bad)} bad)")
    by_words = np.sort(1 - words @ words.T, axis=1)[:, NEIGHBOURS]
    by_frames = novelty.surprise(frames, None, Vocabulary(load_encoder(DEFAULT_MODEL)).concepts)
    for name, values in {"descriptions": by_words, "frames": by_frames}.items():
        print(f"novelty of {name}: AUROC {roc_auc_score(bad, values):.2f}")


if __name__ == "__main__":
    main(sys.argv[1])

"""Makes this folder's files: six scikit-learn classifiers read handwritten digits.

Each is trained on only 70 images, so that, like a panel of language models on a hard job, they are
often wrong, often wrong together, and honest about it to very different degrees.

    pip install scikit-learn && python examples/digits/make_votes.py
"""

import csv
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

TRAINING_IMAGES, TASKS, LABELLED_TASKS = 70, 1200, 500

MODELS = {
    "bayes": GaussianNB(var_smoothing=0.01),
    "forest": RandomForestClassifier(random_state=0),
    "logistic": LogisticRegression(max_iter=1000),
    "neighbours": KNeighborsClassifier(5),
    "network": MLPClassifier((32,), max_iter=2000, random_state=0),
    "tree": DecisionTreeClassifier(random_state=0),
}


def write(name, header, rows):
    with Path(__file__).with_name(name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def main():
    images, digits = load_digits(return_X_y=True)
    images = images / 16
    training, asked = train_test_split(
        range(len(digits)),
        train_size=TRAINING_IMAGES,
        test_size=TASKS,
        stratify=digits,
        random_state=0,
    )
    chances = {
        name: model.fit(images[training], digits[training]).predict_proba(images[asked])
        for name, model in MODELS.items()
    }
    votes = [
        (f"d{image:04}", name, name, chance[row].argmax(), f"{chance[row].max():.4g}")
        for row, image in enumerate(asked)
        for name, chance in chances.items()
    ]
    truth = [(f"d{image:04}", digits[image]) for image in asked]
    write("votes.csv", ("task", "agent", "model", "answer", "confidence"), votes)
    write("truth.csv", ("task", "answer"), truth[:LABELLED_TASKS])
    write("all-truth.csv", ("task", "answer"), truth)


if __name__ == "__main__":
    main()

"""Make models/hos_cars.npz. DATA holds cars/train and coco/train, as docs/development.md says.

Two street scenes show few kinds of background, so the photographs of COCO that hold no road vehicle
are added, with no labels.
"""

import argparse
from pathlib import Path

from active_sampling_ros.detectors.model_file import SHIPPED
from active_sampling_ros.evaluation import LabelledSet, load_labels
from active_sampling_ros.evaluation.labels import LabelledImage
from active_sampling_ros.training import train

CREDIT = (
    "Trained on KIT AIS aerial images (Karlsruhe Institute of Technology, CC BY 3.0), with labels"
    " by Yauhen Kharuzhy, and on photographs of COCO 2017 (Lin et al.) as background."
)
VEHICLES = {"car", "truck", "bus"}
OPTIONS = {"rotate": True, "working_size": 15, "kernel_radius": 1, "effort": 3, "rounds": 200}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--out", type=Path, default=SHIPPED / "hos_cars.npz")
    parser.add_argument("--threads", type=int, default=2, help="the model is the same on any")
    arguments = parser.parse_args()
    streets, others = arguments.data / "cars/train", arguments.data / "coco/train"
    cars = load_labels(streets / "images", streets / "labels").select("car")
    photographs = load_labels(others / "images", others / "labels.csv")
    empty = [LabelledImage(each.path) for each in photographs if VEHICLES.isdisjoint(each.names)]
    both = LabelledSet([*cars, *empty])
    made = train(both, "hos", arguments.out, credit=CREDIT, threads=arguments.threads, **OPTIONS)
    print(f"AP {made.accuracy.ap:.3f} on the held-out images")


if __name__ == "__main__":
    main()

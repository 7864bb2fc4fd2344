"""What a user of scikit-learn would write for `numbaknn classify`."""

import sys

import pandas as pd
from sklearn.neighbors import KNeighborsClassifier

if __name__ == "__main__":
    queries, train = (pd.read_csv(path, engine="pyarrow") for path in sys.argv[1:3])
    model = KNeighborsClassifier(5).fit(train.drop(columns="label"), train["label"])
    pd.Series(model.predict(queries)).to_csv(sys.argv[3])

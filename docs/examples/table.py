"""Model a real table once, then ask it about any column given any others.

python docs/examples/table.py [picture.png]
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import treesketch as ts

wine = load_wine(as_frame=True)
table = wine.data
table["cultivar"] = pd.Categorical.from_codes(wine.target, ["first", "second", "third"])
table = table.sample(frac=1, random_state=0)
train, test = table[:128], table[128:]

model = ts.fit(train)

given = {"alcohol": ts.between(13, None), "hue": ts.between(None, 0.8)}
distribution = model.marginal(["cultivar"], given=given)
print("cultivar, given high alcohol and low hue:")
print(pd.Series(distribution, model.categories["cultivar"]).round(2).to_string())

guessed = model.impute(test.assign(cultivar=None))["cultivar"]
print(f"cultivar imputed correctly in {(guessed == test['cultivar']).sum()} of {len(test)} wines")
print("the most unusual unseen wine is row", test.index[np.argmin(model.log_prob(test))])
print(model.sample(3, given={"cultivar": "third"}, seed=0)[["alcohol", "flavanoids", "hue"]])

figure = Figure(figsize=(7.5, 5), layout="constrained")
ts.plot.tree(ts.chow_liu(train), ax=figure.subplots())
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "table.png", dpi=90)

"""Learn handwritten digits, score unseen ones, and draw new ones.

python docs/examples/quickstart.py [picture.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import treesketch as ts

pixels = np.random.default_rng(0).permutation(load_digits().data > 7)  # 1,797 rows of 64 bits
train, test = pixels[:1500], pixels[1500:]

model = ts.fit(train)
sketched = ts.fit_ttns(train)
chow_liu = ts.fit_graphical(train)
print("held-out log-likelihood, in nats an image")
print(f"  ts.fit        {model.log_prob(test).mean():.2f}")
print(f"  TTNS-Sketch   {sketched.log_prob(test).mean():.2f}")
print(f"  Chow-Liu      {chow_liu.log_prob(test).mean():.2f}")

halves = np.where(np.arange(64) < 32, test[:16], np.nan)  # NaN is a missing cell.
strips = {
    "unseen digits": test[:16],
    "their lower halves, imputed": model.impute(halves),
    "drawn from the fitted model": model.sample(16, seed=0),
    "drawn from Chow-Liu's tree": chow_liu.sample(16, seed=0),
}

figure = Figure(figsize=(7, 3), layout="constrained")
for ax, (title, rows) in zip(figure.subplots(4), strips.items(), strict=True):
    ax.imshow(np.hstack(rows.reshape(-1, 8, 8)), cmap="binary", interpolation="nearest")
    ax.set_title(title, loc="left", fontsize=9)
    ax.set_axis_off()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "digits.png", dpi=100)

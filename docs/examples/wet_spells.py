"""How far back does Seattle's rain remember?

The data are NOAA's daily records for 2012-2015, from vega_datasets. Each method is fitted to the
first three years and scored on the fourth.
"""

import numpy as np
from vega_datasets import local_data

import mmgrid as mg

FITTED = 1096

rain = local_data.seattle_weather()["precipitation"]
days = np.select([rain == 0, rain < 5], ["dry", "damp"], "wet")

print("method   order   parts   held-out nats a day")
for method in ("fixed", "tree", "greedy", "merge", "mdl"):
    m = mg.PartitionMarkov.fit(days[:FITTED], method=method)
    print(f"{method:8}{m.order:6}{m.n_parts:8}{-m.log_prob(days)[FITTED:].mean():22.3f}")

m = mg.PartitionMarkov.fit(days, alphabet=["dry", "damp", "wet"])
print(f"\n{m}\nP(dry) on the days after a wet week:", m.forecast(["wet"] * 7, 5)[:, 0].round(2))
print(f"In the long run: {m.stationary()[0]:.2f}")

fortnights = m.simulate(14, history=["wet"] * 7, paths=20_000, rng=0)
print(f"The chance of no dry day for another two weeks: {(fortnights != 'dry').all(1).mean():.3f}")
m.plot().figure.savefig("wet_spells.png")

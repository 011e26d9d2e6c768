"""Will tomorrow be wet and windy in Seattle?

The data are NOAA's daily records for 2012-2015, from vega_datasets. A mixed chain is fitted to the
first three years. It then forecasts each day of the fourth from the days before.
"""

import numpy as np
from vega_datasets import local_data

import mmgrid as mg

FITTED = 1096
EVENT = {"precipitation": 1.0, "wind": 3.0}  # over so many mm, and so many m/s

days = local_data.seattle_weather()[["precipitation", "wind", "temp_max"]]
m = mg.MixedMarkov.fit(days[:FITTED], bins=4)
print(m)

pasts = (days[:day] for day in range(FITTED, len(days)))
chances = np.array([m.predict(past, variables=list(EVENT)).sf(EVENT) for past in pasts])
happened = (days[list(EVENT)] > list(EVENT.values())).all(axis=1).to_numpy()
usual, happened = happened[:FITTED].mean(), happened[FITTED:]

print("\nforecast      days   mean forecast   frequency")
for name, some in {"below usual": chances < usual, "above usual": chances >= usual}.items():
    print(f"{name}{some.sum():7}{chances[some].mean():16.2f}{happened[some].mean():12.2f}")
skill = 1 - np.mean((chances - happened) ** 2) / np.mean((usual - happened) ** 2)
print(f"Brier skill over the usual chance of {usual:.2f}: {skill:.0%}")

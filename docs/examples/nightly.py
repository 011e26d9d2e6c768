"""A job that adds each new batch to a saved grid, and never reads the old rows again.

The data are NOAA's daily records for Seattle, from vega_datasets, a year to a batch.
"""

import pandas as pd
from vega_datasets import local_data

import mmgrid as mg

COLUMNS = ["precipitation", "wind", "weather"]

with pd.read_csv(local_data.seattle_weather.filepath, usecols=COLUMNS, chunksize=366) as batches:
    # The first batch chooses the axes.
    mg.Grid.from_data(next(batches), bins=12).save("weather.npz")

    for batch in batches:
        total = mg.load("weather.npz")
        total += mg.Grid.from_data(batch, total.axes, outside="extend")
        total.save("weather.npz")
        print(f"{total.n:5} days: 1 in 100 has over {total.quantile('precipitation', 0.99):.0f} mm")

at_once = mg.Grid.from_data(local_data.seattle_weather(), total.axes)
print("The same as counting all rows at once:", total == at_once)

"""How often does Seattle get heavy rain and strong wind on one day?

The data are NOAA's daily records for 2012-2015, from vega_datasets. Four years answer for periods
up to four years. For longer ones, the counts give the dependence and fitted margins the tails.
Wet days are taken as independent events; they come in spells, so true periods are somewhat longer.
"""

import matplotlib.pyplot as plt
from scipy import stats
from vega_datasets import local_data

import mmgrid as mg
from mmgrid import risk

days = local_data.seattle_weather()
wet = days.loc[days["precipitation"] > 1, ["precipitation", "wind"]]
rate = len(wet) / 4

counted = mg.Grid.from_data(wet, bins=20).smooth()
years = risk.return_period(counted, [25, 6], kind="and", events_per_year=rate)
print(f"Over 25 mm with wind over 6 m/s: once in {years:.1f} years")

try:
    risk.return_curve(counted, 50, kind="and", events_per_year=rate)
except ValueError as error:
    print(error)

fitted = counted.with_margins(
    {
        "precipitation": stats.genpareto(*stats.genpareto.fit(wet["precipitation"], floc=1)),
        "wind": stats.gamma(*stats.gamma.fit(wet["wind"], floc=0)),
    }
)

_, ax = plt.subplots()
ax.plot(wet["precipitation"], wet["wind"], ".", color="0.6", label="wet days")
for years in (1, 10, 50):
    (curve,) = risk.return_curve(fitted, years, kind="kendall", events_per_year=rate)
    rain, wind = risk.design_event(fitted, years, kind="kendall", events_per_year=rate)
    print(f"The likeliest {years}-year day: {rain:.0f} mm and {wind:.1f} m/s")
    (line,) = ax.plot(*curve.T, label=f"Kendall period of {years} y")
    ax.plot(rain, wind, "o", color=line.get_color())
ax.set(xlim=(0, 120), ylim=(0, 14), xlabel="precipitation (mm)", ylabel="mean wind (m/s)")
ax.legend()
plt.savefig("storm_risk.png")

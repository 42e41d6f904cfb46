"""How many simulated runs of unchanged cells raise any alarm, when looked at after every pair."""

from support.false_alarms import CONDITIONS, alarmed_runs

if __name__ == "__main__":
    for condition in CONDITIONS:
        usual, none = alarmed_runs(condition, 2000, (0.05, 0))
        print(f"{condition.__name__}: of 2000 runs, {usual} with a 5% margin and {none} with none")

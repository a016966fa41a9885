"""The work behind the commands that take a bundle: translate, evaluate, build, bench, doctor, report and serve."""

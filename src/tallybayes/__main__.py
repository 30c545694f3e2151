from tallybayes.cli import run

raise SystemExit(run())

from tallybayes.cli import main

raise SystemExit(main())

"""The entry point for `ray job submit`: python jobs/entrypoint.py RECIPE.yaml [the job's arguments]"""

import sys

from rayfsl.cli.main import app
from rayfsl.config.loading import read_yaml
from rayfsl.errors import RayfslError

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    try:
        job = read_yaml(sys.argv[1]).get("job", "run")
    except RayfslError as error:
        sys.exit(str(error))
    app([str(job), "--config", *sys.argv[1:]], prog_name="rayfsl")

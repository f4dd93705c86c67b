from rayfsl.cli.main import app

app(prog_name="rayfsl")

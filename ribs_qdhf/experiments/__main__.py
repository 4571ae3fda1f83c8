from ribs_qdhf.experiments.cli import app

if __name__ == "__main__":
    app(prog_name="qdhf")

"""The docs' recipe for Slurm, on a stand-in that has its default limit on arrays."""

import re
import subprocess

from support import REPOSITORY, joined, one_machine

SBATCH = r"""
sbatch() {
    for word; do
        case $word in --array=0-*) last=${word#*0-} ;; esac
    done
    case $word in *"stage fold"*) [ -e failed ] || { : >failed; return 1; } ;; esac
    echo "$word" >>submitted
    [ "$last" -le 1000 ] || { echo "Invalid job array specification" >&2; return 1; }
    for index in $(seq 0 "$last"); do SLURM_ARRAY_TASK_ID=$index sh -c "$word" || return; done
}
"""


def test_the_recipe_runs_a_stage_that_is_larger_than_an_array_and_goes_on_after_a_failure(tmp_path):
    blocks = re.findall("```sh\n(.*?)```", (REPOSITORY / "docs/cluster.md").read_text(), re.S)
    [recipe] = [block.replace("/shared/", "./") for block in blocks if "sbatch" in block]
    recipe = recipe.replace("stage plan", "stage plan --split-size 1 --partitions 1")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/a").write_text("".join(f"{number % 700}\n" for number in range(1024)))
    script = ["sh", "-c", SBATCH + recipe]
    ends = [subprocess.run(script, cwd=tmp_path, check=False).returncode for _ in range(2)]
    assert ends == [1, 0]
    assert (tmp_path / "submitted").read_text().count("stage scatter") == 2
    assert joined(tmp_path / "ranking") == one_machine("count", tmp_path / "logs/a")

"""The steps of a night."""

from adcore.night import data, judging, publishing, training, updating
from adcore.night import split as splitting
from adcore.night.plan import plan_run
from adcore.report.page import write_report
from adcore.tasks.step import step

logs_are_late = step("wait", data.logs_are_late)
plan = step("plan", plan_run)
extract = step("extract", data.extract_days)
check = step("check", data.check_data)
split = step("split", splitting.split)
select = step("select", training.choose)
fit = step("fit", training.fit_candidate)
gate = step("gate", judging.judge)
refit = step("refit", training.refit)
inherit = step("fit", updating.inherit)
fit_early_rows = step("fit", updating.fit_early_rows)
fit_all_rows = step("refit", updating.fit_all_rows)
hold = step("publish", publishing.hold)
publish = step("publish", publishing.publish)
finish_earlier_run = step("publish", publishing.finish_earlier_run)
report = step("report", write_report)

COUNT = 10

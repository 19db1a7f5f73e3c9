"""The steps of a night."""

from adcore.logs import extraction
from adcore.night import judging, publishing, tonight, training
from adcore.report.page import write_report
from adcore.tasks.step import step

logs_are_late = step("wait", tonight.logs_are_late)
extract = step("extract", extraction.extract)
check = step("check", tonight.check_data)
select = step("select", training.choose)
fit = step("fit", training.fit_candidate)
gate = step("gate", judging.judge)
refit = step("refit", training.refit)
hold = step("publish", publishing.hold)
publish = step("publish", publishing.publish)
finish_earlier_run = step("publish", publishing.finish_earlier_run)
report = step("report", write_report)

COUNT = 8

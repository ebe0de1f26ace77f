"""The words by which a heading or a field is known. Each is a pattern, in lower case and with no punctuation."""

# A heading that starts or ends with one of these has criteria under it.
ACCEPTANCE = (
    "acceptance (?:criteri(?:a|on|as)|tests?|conditions|checklist|checks|requirements|scenarios)",
    "(?:success|completion|done|exit) criteria",
    "definition of done",
    "conditions of satisfaction",
    # Chinese
    "[验驗]收(?:标准|標準|条件|條件|准则|準則|要求|清单|清單|项|項|场景|場景)",
    "完成的?(?:定义|定義|标准|標準|条件|條件)",
    "成功(?:标准|標準)",
    # Japanese
    "(?:受け?入れ?|検収|合格|完了|成功)の?(?:基準|条件|要件|シナリオ|テスト)",
    "完了の定義",
    # Korean
    "(?:인수|수락|수용|승인|완료|합격|검수|성공) ?(?:기준|조건|시나리오)",
    # German
    "(?:akzeptanz|abnahme|annahme|erfolgs) ?(?:kriterien|kriterium|szenarien|tests)",
    # French
    "(?:crit[èe]res?|sc[ée]narios?|conditions|tests) d ?accepta(?:tion|nce)",
    "crit[èe]res? de (?:succ[èe]s|r[ée]ussite|recette)",
    # Spanish
    "(?:criterios?|escenarios?|condiciones|pruebas) de (?:aceptaci[óo]n|[ée]xito)",
    # Portuguese
    "(?:crit[ée]rios?|cen[áa]rios?|testes) de (?:aceita[çc][ãa]o|aceite|sucesso)",
)
# These count only at the start of a heading,
ACCEPTANCE_OPENERS = ("done when",)
# and these only as the whole of it.
ACCEPTANCE_ALONE = ("acceptance", "criteria", "acs?", "dod", "[验驗]收")

# How a plan says that it is done. They count in a spec with no acceptance heading.
VERIFICATION = (
    "(?:(?:manual|automated|automatic|final|end to end|e2e) )?(?:verification|validation|testing)"
    "(?: (?:plan|steps|checklist|criteria|strategy|commands))?",
    "(?:verification|validation|testing|tests?|acceptance) (?:and )?(?:verification|validation|testing|acceptance)",
    "tests? (?:plan|cases|scenarios|strategy)(?: and (?:scenarios|verification|validation|acceptance))?",
    "how to (?:verify|test|validate)(?: it| this)?",
    "verify",
    "(?:验证|驗證|検証)(?:方法|方式|方案|步骤|手順)?",
    "测试计划|テスト計画|검증(?: 방법)?|테스트 계획",
    "verifikation|verifizierung|testplan|v[ée]rification|plan de tests?",
    "verificaci[óo]n|plan de pruebas|verifica[çc][ãa]o|plano de testes?",
)

# These say how to work on any step of a plan, so they do not stand for its steps.
HOUSE_RULES = ("test(?:ing)? strategy", "validation commands")

# What a bug report or a feature request asks for.
EXPECTATION = (
    "(?:(?:describe|what is|what s) the )?(?:expected|desired)(?: (?:behaviou?rs?|results?|outcome|output))?",
    "what (?:did|do|would) you expect(?: to (?:happen|see))?(?: instead)?|what you expected(?: to happen)?",
    "what should (?:happen|have happened)|what is expected",
    "describe the (?:solution|feature) you (?:d|would) like",
    "[期预預][望期待]的?(?:行为|行為|结果|結果)|期待(?:する|される)(?:動作|結果|挙動)",
    "erwartetes (?:verhalten|ergebnis)|(?:comportement|r[ée]sultat) attendu|(?:comportam[ie]+nto|resultado) esperado",
)
# A text with one of these as a label is an issue. Unlike the others, they are matched as they were typed.
ISSUE_LABELS = (
    "(?:steps |how )?to reproduce(?: [a-z ]+)?|reproduction(?: steps)?|describe the (?:bug|solution you.d like)",
    "(?:actual|expected) (?:behaviou?r|results?)|actual|what (?:happened|did you expect|you expected|should)[a-z ]*",
    "(?:resultado|comportam[ie]+nto) esperado|(?:comportement|résultat) attendu|erwartetes verhalten",
    "[期预預][望期待]\\w{2,6}",
)
# Check boxes under a heading that has one of these are the options of a bug report's form.
FORM_FIELDS = (
    "platforms?|systems?|os|browsers?|environment|versions?|severity|priority|components?|areas?|affected|type",
    "prerequisites|reproducib\\w+|regression",
)
# What the reporter of an issue ticks about themselves.
PLEDGES = (
    "(?:yes )?i (?:have|ve|am|m|d|will|would|agree|confirm|understand|acknowledge)\\b",
    "i (?:made|make sure|did|ran|read|\\w{2,}ed)\\b",
    "(?:searched|checked|read the)\\b|check that there isn t already",
    ".*\\b(?:code of conduct|existing issues|is not a duplicate|willing to|work on this issue)",
    "我(?:已|确认|同意|愿意)",
)

# "Task 3: …". A file is split at the first kind, or else at the second, which groups it.
STORIES = (
    "user story",
    "story",
    "us",
    "task",
    "t",
    "ticket",
    "historia",
    "tarea",
    "t[âa]che",
    "aufgabe",
    "任务",
    "タスク",
)
PHASES = ("epic", "phase", "milestone", "step", "fase", "阶段", "フェーズ")
# Ticked boxes under one of these are history, as they are in a file with a title of the second kind.
FINISHED = (
    "(?:recently |already )?(?:completed?|done|finished|shipped|archived)(?: tasks| items| features| work)?",
    "已完成|完了|erledigt",
)
TODO = ("to ?dos?", "backlog", "roadmap")

# A list under one of these is remarks, even inside an acceptance section.
ASIDES = (
    "(?:(?:technical|implementation|dev|design) )?notes?",
    "out of scope|not in scope|non goals?",
    "open questions|references|background|assumptions|benefits|rationale",
    "files to (?:change|modify|create|touch)",
    "how to work .*|(?:implementation|concrete) steps",
    "备注|備註|非目标|非目標|背景|参考资料|不在范围内?",
    "備考|対象外|비고|참고",
    "offene fragen|hinweise|remarques|hors p[ée]rim[èe]tre|notas|fuera de alcance|fora d[eo] escopo",
)

# A line such as "**Estimate:** two days" ends a list of criteria.
FIELDS = (
    "estimat\\w+|effort|points|size|complexity|duration|priority|status|owner|assignee|labels|risks?",
    "dependenc\\w+|depends on|blocked by|prerequisites?|files?|(?:sub)?tasks|technical|implementation|design",
)

# A section that has one of these in its heading only cites requirements.
COVERAGE = ("coverage", "trace", "map", "summary", "clarif", "verif", "valid")

# Nothing under a heading that starts so is a criterion: it is about the spec, or about work that is over.
IGNORED = (
    "review (?:and )?acceptance checklist",  # Spec Kit
    "execution status$",
    "removed requirements$",  # OpenSpec
    "dev agent record$",  # BMAD
    "qa results$",
    "senior developer review",
)

SCENARIO = (
    "scenario(?: outline)?",
    "sc[ée]nario",
    "szenario",
    "escenario",
    "cen[áa]rio",
    "シナリオ",
    "场景",
    "시나리오",
)
FIRST_STEP = ("given", "when", "angenommen", "gegeben", "wenn", "[ée]tant donn[ée]", "quand", "dad[oa]", "[cq]uando")
FURTHER_STEP = ("and", "but", "und", "aber", "et", "mais", "y", "pero", "e", "mas")
LAST_STEP = ("then", "dann", "alors", "entonces", "ent[ãa]o")

# A table's column whose name holds one of these states the criterion,
CLAIM_COLUMNS = ("[ck]rit[eéè]r", "requirement", "descri", "标准|標準|基準|기준|描述|内容")
# and one of these says how it stands or is proven.
SIDE_COLUMNS = (
    "status",
    "verif",
    "evidence",
    "priorit",
    "owner",
    "notes?\\b",
    "^tests?$",
    "^id$",
    "状态|验证|優先|优先",
)

# Fields of front matter, JSON and YAML, as `data.fields` spells them.
AFTER_FIELDS = ("after", "dependencies", "dependson")
# What others might expect front matter to set. A spec is not the person, so it never does.
_RIGHTS_FIELDS = ("permissions", "unattended", "unsandboxed", "network", "writable")
COMMAND_FIELDS = ("check", "checks", "command", "commands", "setup", *_RIGHTS_FIELDS)
_DONE_IN_ENGLISH = ("done", "complete", "completed", "closed", "merged", "resolved", "fixed", "finished", "released")
_DONE_IN_OTHERS = ("erledigt", "fertig", "terminé", "terminée", "finalizada", "hecho", "listo", "concluído")
DONE_STATUSES = (*_DONE_IN_ENGLISH, *_DONE_IN_OTHERS, "已完成", "完成", "完了")
DROPPED_STATUSES = ("cancelled", "canceled", "deferred", "wontdo", "wontfix", "duplicate", "rejected", "tombstone")
OPEN_STATUSES = (
    "",
    "open",
    "opened",
    "new",
    "todo",
    "backlog",
    "pending",
    "ready",
    "notstarted",
    "inprogress",
    "blocked",
)

# The names that trackers give to each field of an issue, the surest first.
ISSUE_FIELDS = {
    "id": ("issuekey", "workitemkey", "key", "number", "iid", "id", "issueid", "taskid", "clavedeincidencia"),
    "title": ("summary", "title", "task", "taskname", "zusammenfassung", "résumé", "resumen", "resumo", "概要", "要約"),
    "body": ("description", "body", "beschreibung", "descripción", "descrição", "描述", "説明"),
    "status": ("status", "state", "état", "estado", "状态", "ステータス"),
    "type": ("issuetype", "worktype", "workitemtype", "type", "vorgangstyp", "tipodeincidencia", "tipodeitem"),
    "parent": ("parentkey", "parent", "parentid", "epiclink"),
    "after": (*AFTER_FIELDS, "depends", "deps", "blockedby", "inwardissuelinkblocks"),
    "before": ("blocks", "blocking", "outwardissuelinkblocks"),
}

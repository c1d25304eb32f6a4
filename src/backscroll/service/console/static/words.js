// Every word of the console's own, in English and then Korean. `{0}` is the first value.

const WORDS = {
  otherLanguage: ["한국어", "English"],
  signInTitle: ["Open a department", "부서 열기"],
  signInHint: [
    "Use the department's token, from the .env beside backscroll.toml. Only this tab keeps it.",
    "backscroll.toml 옆의 .env에 있는 부서 토큰을 넣으세요. 토큰은 이 탭에만 보관됩니다.",
  ],
  token: ["Token", "토큰"],
  signIn: ["Sign in", "로그인"],
  signOut: ["Sign out", "로그아웃"],
  wrongToken: [
    "That token opens no department; copy it again from .env.",
    "이 토큰으로 열리는 부서가 없습니다. .env에서 다시 복사해 주세요.",
  ],
  unreachable: [
    "The service did not answer; check that backscroll serve is running.",
    "서비스가 응답하지 않습니다. backscroll serve가 실행 중인지 확인해 주세요.",
  ],
  signingIn: ["Signing in…", "로그인 중…"],
  loading: ["Loading…", "불러오는 중…"],
  retry: ["Try again", "다시 시도"],
  retrying: ["Trying…", "시도 중…"],
  none: ["None.", "없습니다."],
  chartHint: [
    "Point at a bar, or use the arrow keys, to read its value.",
    "막대를 가리키거나 방향키를 누르면 값이 나옵니다.",
  ],

  overview: ["Overview", "현황"],
  overviewTitle: ["What the {0} bot knows", "{0} 봇이 아는 내용"],
  reads: ["Also reads {0}", "함께 읽는 부서: {0}"],
  keywordOnly: ["Keyword search only", "키워드 검색만 사용"],
  sources: ["Sources", "소스"],
  source: ["Source", "소스"],
  department: ["Department", "부서"],
  messages: ["Messages", "메시지"],
  documents: ["Documents", "문서"],
  unembedded: ["Chunks without a vector", "임베딩 대기 중인 청크"],
  state: ["State", "상태"],
  synced: ["Last synced", "마지막 동기화"],
  history: ["History", "기간별 메시지"],
  live: ["Live", "실시간"],
  polling: ["Not live: polled", "실시간 아님: 주기적으로 확인"],
  off: ["Not live", "실시간 아님"],
  since: ["since {0}", "{0}부터"],
  ok: ["Up to date", "최신"],
  archived: ["Archived", "보관됨"],
  deleted: ["Deleted at the source", "원본에서 삭제됨"],
  failing: ["Failing", "동기화 실패"],
  imported: ["From an export", "내보내기 파일"],
  stale: ["Stale", "오래됨"],
  incomplete: ["Not read in full", "일부만 읽음"],
  withdrawn: ["Access lost", "접근 불가"],
  unread: ["Not read yet", "아직 읽지 않음"],
  failed: ["Failed", "실패"],
  seeStatus: [
    "Run backscroll status to see why a source failed.",
    "실패한 이유는 backscroll status로 확인할 수 있습니다.",
  ],
  chart: ["Messages over time", "기간별 메시지 수"],
  chartLegend: [
    "Each bar is a {0}-day period, and the tallest holds {1}. Orange marks a period with none.",
    "막대 하나는 {0}일이고, 가장 높은 막대는 {1}건입니다. 주황색은 메시지가 없는 기간입니다.",
  ],
  noMessages: ["No message is stored yet.", "아직 저장된 메시지가 없습니다."],
  files: ["Files not read", "읽지 못한 파일"],
  file: ["File", "파일"],
  reason: ["Reason", "이유"],
  skipped: ["Skipped", "건너뜀"],
  retried: ["Will be retried", "다시 시도 예정"],
  noFiles: ["No file was skipped, and none failed.", "건너뛰거나 실패한 파일이 없습니다."],
  moreFiles: ["backscroll status lists {0} more.", "나머지 {0}개는 backscroll status에 나옵니다."],
  runs: ["Recent runs", "최근 실행"],
  started: ["Started", "시작"],
  command: ["Command", "명령"],
  added: ["Added", "추가"],
  updated: ["Updated", "수정"],
  removed: ["Removed", "삭제"],
  tokens: ["Embedding tokens", "임베딩 토큰"],
  seconds: ["Seconds", "소요(초)"],
  noRuns: ["Nothing has run yet.", "아직 실행 기록이 없습니다."],

  search: ["Search", "검색"],
  searchTitle: ["Search as the bot does", "봇과 똑같이 검색하기"],
  searchHint: [
    "Type key words or a question, or set only filters to list a period.",
    "키워드나 질문을 입력하세요. 필터만 고르면 그 기간의 내용을 차례로 보여 줍니다.",
  ],
  query: ["Key words or a question", "키워드 또는 질문"],
  filters: ["Filters and counts", "필터와 집계"],
  author: ["Author", "작성자"],
  mentions: ["Mentions", "멘션된 사람"],
  from: ["First day", "시작일"],
  to: ["Last day", "종료일"],
  file_type: ["File type", "파일 형식"],
  reaction: ["Reaction", "반응"],
  pinned: ["Pinned only", "고정된 메시지만"],
  datesReversed: [
    "The last day is earlier than the first day; change one of them.",
    "종료일이 시작일보다 빠릅니다. 둘 중 하나를 바꿔 주세요.",
  ],
  fileTypeOfChat: [
    "Only documents have a file type; set Kind to All or Document.",
    "파일 형식은 문서에만 있습니다. 종류를 전체나 문서로 바꿔 주세요.",
  ],
  kind: ["Kind", "종류"],
  all: ["All", "전체"],
  conversation: ["Conversation", "대화"],
  document: ["Document", "문서"],
  sort: ["Order", "정렬"],
  relevance: ["Relevance", "관련도순"],
  newest: ["Newest", "최신순"],
  mode: ["Match by", "검색 방식"],
  hybrid: ["Both", "둘 다"],
  keyword: ["Keyword", "키워드"],
  vector: ["Meaning", "의미"],
  matched_keyword: ["Keyword match", "키워드 일치"],
  matched_vector: ["Meaning match", "의미 일치"],
  matched_spelling: ["Similar spelling", "비슷한 표기"],
  matched_context: ["Follows the question", "질문에 이어진 내용"],
  matched_filter: ["Passes the filters", "필터 조건에 맞음"],
  weak: ["Weak match", "관련도 낮음"],
  searching: ["Searching…", "검색 중…"],
  firstHits: ["Showing the first {0}; there are more.", "처음 {0}건을 표시했습니다. 결과가 더 있습니다."],
  allHits: ["Showing all hits: {0}.", "전체 {0}건을 모두 표시했습니다."],
  nothing: ["Nothing was found.", "검색 결과가 없습니다."],
  emptiedBy: ["Emptied by this filter: {0}.", "이 필터 때문에 결과가 없습니다: {0}"],
  emptiedTogether: ["Emptied by these filters together: {0}.", "이 필터들이 겹쳐 결과가 없습니다: {0}"],
  searchWithout: ["Search without: {0}", "{0} 조건 없이 검색"],
  messagesBegin: ["The index's messages begin on {0}.", "색인된 메시지는 {0}부터 있습니다."],
  documentsBegin: ["Its oldest file is from {0}.", "색인된 파일은 {0}부터 있습니다."],
  indexEmpty: ["The index holds nothing yet.", "아직 색인된 내용이 없습니다."],
  more: ["Show more", "더 보기"],
  topic: ["Thread", "스레드"],
  original: ["Open the original", "원문 열기"],
  aroundConversation: ["The conversation around it", "앞뒤 대화 보기"],
  aroundDocument: ["The document around it", "문서의 앞뒤 내용 보기"],
  partWay: ["This starts part-way.", "중간부터 표시하고 있습니다."],
  earlier: ["Show earlier", "이전 내용 보기"],
  nothingMore: ["There is nothing more around it.", "앞뒤로 더 볼 내용이 없습니다."],
  later: ["Later on this subject", "이 주제의 이후 내용"],
  inContext: ["Read it in context", "앞뒤 내용과 함께 보기"],

  by: ["Count", "집계"],
  noCount: ["No: show hits", "안 함: 결과 보기"],
  by_day: ["By day", "일별"],
  by_week: ["By week", "주별"],
  by_month: ["By month", "월별"],
  by_author: ["By author", "작성자별"],
  by_source: ["By source", "소스별"],
  counted: ["Messages: {0} · Files: {1}", "메시지 {0}건 · 파일 {1}건"],
  firstAt: ["First: {0}", "처음: {0}"],
  lastAt: ["Last: {0}", "마지막: {0}"],
  latestBars: [
    "The chart shows the latest {0} periods; count by a longer one to see them all.",
    "차트에는 최근 {0}개 구간만 나옵니다. 전체를 보려면 더 긴 단위로 집계하세요.",
  ],

  lastDays: ["Last {0} days", "최근 {0}일"],
  keptDays: ["Days on record (audit_days): {0}.", "기록은 {0}일 동안만 보관됩니다(audit_days)."],
  keptNothing: [
    "No question is on record, since audit_days is 0.",
    "audit_days가 0이어서 질문을 기록하지 않습니다.",
  ],
  gaps: ["Gaps", "못 찾은 질문"],
  gapsTitle: ["What staff could not find", "직원들이 찾지 못한 내용"],
  unanswered: ["Questions with no good hit", "맞는 결과가 없었던 질문"],
  ofSearches: ["Searches in this period: {0}", "이 기간의 검색 {0}건"],
  noGaps: ["No question went without a good hit.", "결과를 찾지 못한 질문이 없습니다."],
  question: ["Question", "질문"],
  outcome: ["Found", "결과"],
  no_hits: ["Nothing", "결과 없음"],
  lastAsked: ["Last asked", "마지막 질문"],
  times: ["Times", "횟수"],
  unknownWords: ["Words that occur nowhere", "어디에도 없는 단어"],
  term: ["Words", "단어"],
  glossary: ["Likely glossary entries", "용어집에 넣을 만한 단어"],
  glossaryHint: [
    "Add those that mean the same to synonyms in backscroll.toml.",
    "뜻이 같다면 backscroll.toml의 synonyms에 추가하세요.",
  ],
  feedback: ["Feedback", "피드백"],
  feedbackTitle: ["How the bot's answers were rated", "봇의 답변이 받은 평가"],
  answers: ["Answers", "답변"],
  liked: ["Liked", "좋아요"],
  disliked: ["Disliked", "싫어요"],
  rate: ["Liked, of those rated", "평가 중 좋아요 비율"],
  rateByWeek: ["Share liked, by week", "주별 좋아요 비율"],
  noFeedback: ["No answer has a 👍 or 👎 in this period.", "이 기간에 👍나 👎를 받은 답변이 없습니다."],
  dislikedQuestions: ["Questions whose answer was disliked", "싫어요를 받은 질문"],
  queries: ["The bot's searches", "봇의 검색어"],
  askedAt: ["Time", "시각"],
  openAnswer: ["Open the answer", "답변 열기"],
  export: ["Download for backscroll eval", "backscroll eval용 파일 받기"],
};

const KEY = "backscroll-language";
const SECONDS = { day: 86_400, hour: 3_600, minute: 60 };

let language = (localStorage.getItem(KEY) ?? navigator.language).startsWith("ko") ? "ko" : "en";

export const word = (name, ...values) =>
  (WORDS[name]?.[language === "ko" ? 1 : 0] ?? name).replace(/\{(\d)\}/g, (_, at) => values[at]);

export const currentLanguage = () => language;

export const number = (value) => value.toLocaleString(language);

export const share = (value) => value?.toLocaleString(language, { style: "percent" }) ?? "–";

export function ago(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const unit = Object.keys(SECONDS).find((name) => seconds >= SECONDS[name]);
  const format = new Intl.RelativeTimeFormat(language, { numeric: unit ? "always" : "auto" });
  return unit ? format.format(-Math.floor(seconds / SECONDS[unit]), unit) : format.format(0, "second");
}

export function switchLanguage() {
  language = language === "ko" ? "en" : "ko";
  localStorage.setItem(KEY, language);
}

export function applyLanguage() {
  document.documentElement.lang = language;
  for (const node of document.querySelectorAll("[data-word]")) {
    node.textContent = word(node.dataset.word);
  }
}

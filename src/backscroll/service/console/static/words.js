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
  available: ["Up to date", "최신"],
  live: ["Live", "실시간"],
  polling: ["Not live: polled", "실시간 아님: 주기적으로 확인"],
  off: ["Not live", "실시간 아님"],
  since: ["since {0}", "{0}부터"],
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
  chartSummary: ["Periods with no message: {0} of {1}", "{1}개 기간 중 {0}개에 메시지 없음"],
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
  author: ["Author", "작성자"],
  after: ["From", "이 날부터"],
  before: ["Before", "이 날 전까지"],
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
  matchedBy: ["{0} match", "{0} 일치"],
  weak: ["Weak match", "관련도 낮음"],
  searching: ["Searching…", "검색 중…"],
  found: ["Hits: {0}", "결과 {0}건"],
  nothing: ["Nothing was found.", "검색 결과가 없습니다."],
  more: ["Show more", "더 보기"],
  topic: ["Thread", "스레드"],
  original: ["Open the original", "원문 열기"],
  aroundConversation: ["The conversation around it", "앞뒤 대화 보기"],
  aroundDocument: ["The document around it", "문서의 앞뒤 내용 보기"],
};

const KEY = "backscroll-language";
const SECONDS = { day: 86_400, hour: 3_600, minute: 60 };

let language = (localStorage.getItem(KEY) ?? navigator.language).startsWith("ko") ? "ko" : "en";

export const word = (name, ...values) =>
  (WORDS[name]?.[language === "ko" ? 1 : 0] ?? name).replace(/\{(\d)\}/g, (_, at) => values[at]);

export const number = (value) => value.toLocaleString(language);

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

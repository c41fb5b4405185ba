//! Reads a shell script far enough to tell which commands it has, and how they are joined.

use std::iter::Peekable;
use std::ops::Range;
use std::str::Chars;

pub const SHELLS: [&str; 6] = ["sh", "bash", "ash", "dash", "ksh", "zsh"];

/// The operator that follows a step.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum Operator {
    /// `;` or the end of a line.
    #[default]
    Then,
    And,
    Or,
    Background,
}

/// What stands between two operators at the top level of a script.
#[derive(Default)]
pub struct Step {
    /// The words of each command in it, without quotes, keywords and redirections.
    pub commands: Vec<Vec<String>>,
    /// It is a pipeline, a loop, a condition, a group or a function, or has a redirection that may fail.
    pub is_compound: bool,
    /// The lines after it are text, which this reader mistakes for commands.
    pub has_here_document: bool,
    /// Which of the commands are in each of its loops.
    pub loops: Vec<Range<usize>>,
    pub operator: Operator,
}

pub fn file_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or_default()
}

/// The command that is left once assignments, `exec`, `env` and `busybox` are taken from its front.
pub fn without_prefixes(words: &[String]) -> &[String] {
    let is_prefix =
        |word: &&String| crate::text::is_assignment(word) || matches!(file_name(word), "exec" | "env" | "busybox");
    &words[words.iter().take_while(is_prefix).count()..]
}

/// A shell's options and its operands. None unless the command is a shell.
fn options_and_operands(words: &[String]) -> Option<(&[String], &[String])> {
    let (_, rest) = words.split_first().filter(|(program, _)| SHELLS.contains(&file_name(program)))?;
    let mut count = 0;
    while let Some(option) = rest.get(count).filter(|word| word.starts_with(['-', '+'])) {
        count += if option.ends_with('o') { 2 } else { 1 };
    }
    rest.split_at_checked(count)
}

/// The shell's options and its script, if the command is `sh -c SCRIPT` or the like.
pub fn inline_script(words: &[String]) -> Option<(&[String], &str)> {
    let (options, operands) = options_and_operands(words)?;
    Some((options, operands.first().filter(|_| has_option(options, 'c'))?))
}

/// The script's path, if the command is `sh FILE` or the like.
pub fn script_file(words: &[String]) -> Option<&str> {
    let (options, operands) = options_and_operands(words)?;
    Some(operands.first().filter(|_| !has_option(options, 'c') && !has_option(options, 's'))?)
}

/// Whether a one-letter option is among `words`, alone or in a cluster such as `-ec`.
pub fn has_option(words: &[String], letter: char) -> bool {
    words.iter().any(|word| word.starts_with('-') && !word.starts_with("--") && word.contains(letter))
}

/// The steps of a script. If a quote or a block is never closed, the last step takes all that is left.
pub fn steps(script: &str) -> Vec<Step> {
    let mut reader = Reader {
        chars: script.chars().peekable(),
        steps: Vec::new(),
        step: Step::default(),
        words: Vec::new(),
        closers: Vec::new(),
        open_loops: Vec::new(),
    };
    while let Some(&next) = reader.chars.peek() {
        if next.is_ascii_whitespace() || ";&|()<>#".contains(next) {
            reader.chars.next();
            reader.punctuation(next);
        } else {
            let word = reader.word();
            reader.add_word(word);
        }
    }
    reader.closers.clear();
    reader.end_step(Operator::Then);
    reader.steps
}

struct Reader<'a> {
    chars: Peekable<Chars<'a>>,
    steps: Vec<Step>,
    step: Step,
    /// The words of the command that is being read.
    words: Vec<String>,
    /// The word that will close each open block, the innermost last.
    closers: Vec<&'static str>,
    /// The index of the first command of each open loop.
    open_loops: Vec<usize>,
}

impl Reader<'_> {
    fn punctuation(&mut self, mark: char) {
        let is_doubled = "&|<>".contains(mark) && self.chars.peek() == Some(&mark);
        if is_doubled {
            self.chars.next();
        }
        match (mark, is_doubled) {
            ('#', _) => while self.chars.next_if(|c| *c != '\n').is_some() {},
            (';', _) => self.end_step(Operator::Then),
            // After `&&`, `||` or `|`, the list goes on in the next line.
            ('\n', _) if self.words.is_empty() && self.closers.last() == Some(&"|") => {}
            ('\n', _) => self.end_step(Operator::Then),
            ('&', true) => self.end_step(Operator::And),
            ('|', true) => self.end_step(Operator::Or),
            // In a plain sh, the `&` of `&>FILE` also starts a background job.
            ('&', false) => self.end_step(Operator::Background),
            ('|', false) => self.open("|"),
            ('(', _) => self.open(")"),
            (')', _) => self.close(")"),
            ('<', true) => self.step.has_here_document = true,
            ('<' | '>', _) => self.redirection(),
            _ => {}
        }
    }

    fn redirection(&mut self) {
        while self.chars.next_if(|c| "&| \t".contains(*c)).is_some() {}
        let target = self.word();
        self.step.is_compound |= !matches!(target.as_str(), "/dev/null" | "1" | "2");
    }

    fn word(&mut self) -> String {
        let mut word = String::new();
        let mut quote = None;
        loop {
            let is_quoted = quote.is_some();
            let belongs = |c: &char| is_quoted || !(c.is_ascii_whitespace() || ";&|()<>".contains(*c));
            let Some(c) = self.chars.next_if(belongs) else { break };
            match (c, quote) {
                (_, Some(open)) if c == open => quote = None,
                (_, Some('\'')) => word.push(c),
                ('\\', _) => word.extend(self.chars.next().filter(|escaped| *escaped != '\n')),
                ('"' | '\'', None) => quote = Some(c),
                ('`', _) => self.substitution(c, '`', &mut word),
                ('$', _) if self.chars.peek() == Some(&'(') => self.substitution(c, ')', &mut word),
                ('$', _) if self.chars.peek() == Some(&'{') => self.substitution(c, '}', &mut word),
                _ => word.push(c),
            }
        }
        self.step.is_compound |= quote.is_some();
        word
    }

    /// Copies a substitution into `word`, since the operators inside it do not divide the script.
    fn substitution(&mut self, first: char, closer: char, word: &mut String) {
        word.push(first);
        let mut depth = 0_usize;
        for c in self.chars.by_ref() {
            word.push(c);
            if matches!((c, closer), ('(', ')') | ('{', '}')) {
                depth += 1;
            } else if c == closer && depth <= 1 {
                return;
            } else if c == closer {
                depth -= 1;
            }
        }
    }

    fn add_word(&mut self, word: String) {
        let is_descriptor = word.parse::<u8>().is_ok() && matches!(self.chars.peek(), Some('<' | '>'));
        if word.is_empty() || is_descriptor {
            return;
        }
        self.closers.pop_if(|closer| *closer == "|");
        match (self.words.as_slice(), word.as_str()) {
            ([], "if") => self.open("fi"),
            ([], "case") => self.open("esac"),
            ([], "while" | "until" | "for" | "select") => {
                self.open("done");
                // The head of a `for` is read as a command, and is none.
                self.open_loops.push(self.step.commands.len() + usize::from(matches!(word.as_str(), "for" | "select")));
            }
            ([], "{") => self.open("}"),
            ([first, _], "{") if first == "function" => self.open("}"),
            ([], "fi" | "esac" | "done" | "}") => self.close(&word),
            ([], "then" | "elif" | "else" | "do" | "!") => self.step.is_compound = true,
            _ => self.words.push(word),
        }
    }

    fn open(&mut self, closer: &'static str) {
        self.end_command();
        self.closers.pop_if(|closer| *closer == "|");
        self.closers.push(closer);
        self.step.is_compound = true;
    }

    /// The `)` after a pattern of `case` closes nothing.
    fn close(&mut self, word: &str) {
        self.end_command();
        if self.closers.pop_if(|closer| *closer == word) == Some("done") {
            self.step.loops.extend(self.open_loops.pop().map(|first| first..self.step.commands.len()));
        }
    }

    fn end_command(&mut self) {
        if !self.words.is_empty() {
            self.step.commands.push(std::mem::take(&mut self.words));
        }
    }

    fn end_step(&mut self, operator: Operator) {
        self.end_command();
        if self.closers.is_empty() && !self.step.commands.is_empty() {
            self.step.operator = operator;
            self.steps.push(std::mem::take(&mut self.step));
        }
    }
}

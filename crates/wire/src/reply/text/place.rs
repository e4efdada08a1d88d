//! Whether a marker stands where a call could, or where one is only being shown: in code, a quotation or a sentence.

/// A run of this many backticks or tildes opens a fence, which outlasts its line.
const FENCE: usize = 3;

/// The end of the text that has been read.
#[derive(Default)]
pub(super) struct Place {
    has_text: bool,
    /// The backticks or tildes that came last, and how many.
    run: Option<(char, usize)>,
    /// The run that opened the code that the text is in.
    code: Option<(char, usize)>,
    line: Line,
}

#[derive(Default)]
struct Line {
    /// Its last character that is not a space.
    last: Option<char>,
    ends_in_space: bool,
    is_block_quote: bool,
    in_quotation: bool,
}

impl Place {
    pub fn is_start(&self) -> bool {
        !self.has_text
    }

    pub fn admits_call(&mut self, first: char) -> bool {
        if !matches!(first, '<' | '[' | '{') {
            return false;
        }
        self.end_run();
        let in_sentence = self.line.last.is_some_and(|last| match last.is_alphanumeric() {
            // Mistral and DeepSeek put their marker straight after the last word.
            true => self.line.ends_in_space,
            false => ",;(['‘*_=-".contains(last),
        });
        self.code.is_none() && !(in_sentence || self.line.is_block_quote || self.line.in_quotation)
    }

    pub fn pass(&mut self, c: char) {
        match &mut self.run {
            Some((mark, count)) if *mark == c => *count += 1,
            _ => {
                self.end_run();
                self.run = matches!(c, '`' | '~').then_some((c, 1));
            }
        }
        let line = &mut self.line;
        match c {
            '\n' => {
                self.code.take_if(|(_, count)| *count < FENCE);
                *line = Line::default();
            }
            '>' if line.last.is_none() => line.is_block_quote = true,
            '"' => line.in_quotation = !line.in_quotation,
            '“' | '„' | '«' | '「' => line.in_quotation = true,
            '”' | '»' | '」' => line.in_quotation = false,
            _ => {}
        }
        line.ends_in_space = c.is_whitespace();
        if !c.is_whitespace() {
            (line.last, self.has_text) = (Some(c), true);
        }
    }

    fn end_run(&mut self) {
        let Some((mark, count)) = self.run.take().filter(|(mark, count)| *mark == '`' || *count >= FENCE) else {
            return;
        };
        match self.code {
            None => self.code = Some((mark, count)),
            Some((opened, length)) if opened == mark && count >= length => self.code = None,
            Some(_) => {}
        }
    }
}

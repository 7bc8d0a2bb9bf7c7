;; What a `Form` stands for.

(def (form_value ty form)
  (let ((size (reg_size_for ty)))
    (low ty
      (match form
        ((Plain x) x.reg)
        ((Immediate c) c)
        ((Negated c) (- 0 c))
        ((Shifted x shift k) (read size (Shifted x.reg shift k)))
        ((Inverted x shift k) (not (read size (Shifted x.reg shift k))))
        ((Extended x ext from k) (read size (Extended x.reg ext from k)))
        ((Product x y) (* x.reg y.reg))
        ((Flag c) (zext 64 (is_nonzero c)))
        ((Mask c) (sext 64 (is_nonzero c)))))))
(def (restates form v) (= (bits v) (form_value v.ty form)))

;; The forms that each kind of instruction takes.
(def (is_shifted_form ty form)
  (match form
    (Plain true)
    ((Shifted x shift k) (and (!= shift Ror) (ult k (width ty))))
    (_ false)))

(def (is_arithmetic_form ty form)
  (match form
    ((Immediate c) (is_arithmetic_number c))
    ((Negated c) (and (is_arithmetic_number c) (!= c 0)))
    ((Extended x ext from k) (and (!= ext None) (is_int from) (ule k 4)))
    (_ (is_shifted_form ty form))))

(def (is_logical_form ty form)
  (match form
    (Plain true)
    ((Immediate c) (is_logical_number (low (reg_size_for ty) c)))
    ((Shifted x shift k) (Inverted x shift k) (ult k (width ty)))
    (_ false)))

(def (is_term_form ty form)
  (match form ((Product x y) (and (= x.ty ty) (= y.ty ty))) (_ (is_arithmetic_form ty form))))

(def (is_addend_form ty form)
  (match form ((Flag c) (Mask c) (is_integer c.ty)) (_ (is_term_form ty form))))
